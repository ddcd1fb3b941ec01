"""Measure again, for longer, the few designs whose verdict hangs on a metric that lacked samples.

A design gets one longer measurement, whose length is stored before it begins. Trying until a value appeared would
favour the lucky traces.
"""

import time
from collections.abc import Callable

from dse.analysis.findings import Findings
from dse.analysis.unproven import Prospects
from dse.core.observation import Purpose
from dse.core.space import design_key
from dse.core.trial import Trial
from dse.core.unproven import Unproven, joined
from dse.running.driver import Driver
from dse.running.pool import Pool
from dse.store.record import LongerPlan
from dse.study.definition import Pick


def sample_longer(driver: Driver, read: Callable[[], Findings], rule: Pick) -> Findings:
    """Returns the findings after that. Each step follows from what is stored, so a resumed run goes on alike."""
    result = read()
    if not driver.experiment.problem.longer:
        return result
    while wanted := _next_design(result, rule):
        trial, samples = wanted
        record = result.record
        if not record.longer_samples(trial.design):
            driver.store.keep(longer=[*record.longer, LongerPlan(trial.design, samples)])
            driver.save()
        began = time.monotonic()
        with driver.aside("Sampling longer"):
            Pool(driver, Purpose.LONGER).evaluate_on({design_key(trial.design): _seeds_left(result, trial)})
        driver.store.keep(longer_s=record.longer_s + time.monotonic() - began)
        result = read()
    return result


def _next_design(result: Findings, rule: Pick) -> tuple[Trial, int] | None:
    """With its samples. One that has a plan and seeds that lack it; else the best that fits in the time left, first
    under `rule`."""
    record = result.record
    for trial in result.candidates if record.longer else []:
        samples = record.longer_samples(trial.design)
        if samples and trial.state in ("ok", "unproven") and _seeds_left(result, trial):
            return trial, samples
    search = record.study.search
    left_s = min(search.longer_sampling_s - record.longer_s, search.timeout_s)
    for prospects in (Prospects(result, rule), Prospects(result, Pick())):
        affordable = []
        for trial in prospects.unproven:
            need = _need(prospects, trial)
            if need.samples and not record.longer_samples(trial.design) and (need.seconds or 0) < left_s:
                affordable.append(trial)
        if contenders := prospects.contenders(affordable):
            return contenders[0], _need(prospects, contenders[0]).samples or 0
    return None


def _need(prospects: Prospects, trial: Trial) -> Unproven:
    return joined(trial.unproven[name] for name in prospects.lacking(trial))


def _seeds_left(result: Findings, trial: Trial) -> list[int]:
    key = design_key(trial.design)
    loose = [observation.seed for observation in result.loose_observations.get(key, [])]
    done = result.longer.get(key, {})
    return [seed for seed in dict.fromkeys([*result.by_seed(trial), *loose]) if seed is not None and seed not in done]
