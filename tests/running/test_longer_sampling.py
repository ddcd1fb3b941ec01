"""Which designs are measured for longer, and what that settles."""

from pathlib import Path

import pytest

import dse

SHORT = dse.Unproven("too short", at_least=2, samples=5000, seconds=10)
HEAVY = dse.Unproven("heavy tail", at_least=2)


def study_of(first, longer, objectives=None, **keys):
    """Design x costs x. `first[x]` and `longer[x]` are its bounds, or functions of the seed that give them."""

    @dse.Stage
    def measure(x, seed):
        bound = first[x](seed) if callable(first[x]) else first[x]
        return {"cost": x, "wcet_ms": bound, "longest": 2, "evidence": {"trace": "first", "more": 1}}

    def measure_longer(x, samples):
        with Path("longer.log").open("a") as log:
            log.write(f"{x}:{samples}\n")
        bound = longer[x]() if callable(longer[x]) else longer[x]
        return {"cost": x + 0.5, "wcet_ms": bound, "longest": 2.5, "evidence": {"trace": "longer"}}

    again = dse.Stage(measure_longer, reuse="study")
    problem = dse.Problem(
        lambda design, seed: measure(design["x"], seed),
        metrics=[dse.Metric("cost"), dse.Metric("wcet_ms", combine="max"), dse.Metric("longest", combine="max")],
        longer=lambda design, seed, samples: again(design["x"], samples),
    )
    keys.setdefault("limits", {"wcet_ms": {"max": 5}})
    parameters = {"x": list(range(len(first)))}
    return dse.Study(
        problem=problem, parameters=parameters, objectives=objectives or {"cost": "min"}, outputs=["longer.log"], **keys
    )


def run(study, **options):
    return dse.run(study, "out", workers=0, **options)


def sampled():
    return Path("longer.log").read_text().split() if Path("longer.log").exists() else []


def trial_of(result, x):
    return result.trials_of([{"x": x}])[0]


def test_only_a_design_that_matters_and_can_be_helped():
    late = dse.Unproven("too short", at_least=6, samples=5000, seconds=10)
    result = run(study_of([late, HEAVY, SHORT, SHORT, 4], [3] * 5))
    trial = dse.pick(result)
    assert sampled() == ["2:5000"] and trial.design == {"x": 2}
    assert trial.metrics == {"cost": 2, "wcet_ms": 3, "longest": 2.5}
    assert result.evidence(trial) == [{"trace": "longer", "more": 1}]


def test_what_a_longer_measurement_saw_counts_when_its_results_are_reused():
    run(study_of([SHORT, 4], [3, 3]))
    by_the_maximum = study_of([SHORT, 4], [3, 3], limits={"longest": {"max": 2.2}})
    result = dse.run(by_the_maximum, "again", workers=0, reuse="out")
    assert (trial_of(result, 0).state, trial_of(result, 0).metrics["longest"]) == ("infeasible", 2.5)
    assert sampled() == ["0:5000"]


def test_none_behind_a_proven_design():
    run(study_of([4, SHORT], [3, 3]))
    assert sampled() == []


def test_a_design_has_one_try_and_then_the_next_has_its_own():
    more = dse.Unproven("still too short", at_least=1, samples=9000, seconds=1)
    study = study_of([SHORT] * 5, [more, 6, 1.5, 3, 3])
    for _ in range(2):
        result = run(study)
        assert sampled() == ["0:5000", "1:5000", "2:5000", "3:5000"]
    assert [trial_of(result, x).state for x in range(5)] == ["unproven", "infeasible", "unproven", "ok", "unproven"]
    assert trial_of(result, 0).unproven["wcet_ms"].at_least == 2
    assert "gave 1.5, but 2 has been seen" in trial_of(result, 2).reason


def test_the_time_is_limited_and_a_later_run_may_give_more():
    study = study_of([SHORT], [3])
    result = run(study, overrides={"search.longer_sampling_s": 9})
    assert sampled() == [] and "5,000 samples would take about 10 s" in " ".join(dse.show(result).split())
    assert dse.pick(run(study)).metrics["wcet_ms"] == 3


def test_time_that_was_spent_is_gone(monkeypatch):
    class Clock:
        """Each measurement takes 100 s."""

        @staticmethod
        def monotonic():
            return 100 * len(sampled())

    monkeypatch.setattr("dse.running.longer_sampling.time", Clock)
    study = study_of([SHORT] * 4, [HEAVY] * 4, search={"longer_sampling_s": 205})
    for _ in range(2):
        assert run(study).record.longer_s == 200 and len(sampled()) == 2


def test_fresh_seeds_share_the_measurement_and_keep_their_own_means():
    result = run(study_of([SHORT, SHORT], [3, 3], search={"replicates": 2, "fresh_seeds": 3}))
    trial = dse.pick(result)
    assert sampled() == ["0:5000"] and trial.fresh_seeds == 3
    assert trial.every_sample("wcet_ms") == [3] * 5 and trial.every_sample("cost") == [0] * 5
    assert dse.verify(result, sample=1, workers=0).passed


def test_it_does_not_hide_a_repeat_that_was_refused_for_another_reason():
    search = {"fresh_seeds": 2}
    unlucky = study_of([SHORT], [3], search=search).search.derive_seeds("fresh", 2)[1]
    result = run(study_of([lambda seed: HEAVY if seed == unlucky else SHORT, SHORT], [3, 3], search=search))
    assert "heavy tail" in trial_of(result, 0).reason and dse.pick(result).design == {"x": 1}


def test_for_an_objective_and_for_the_rules_limit():
    result = run(study_of([SHORT, SHORT], [4, 3], {"cost": "min", "wcet_ms": "min"}, limits={}))
    assert [trial.metrics["wcet_ms"] for trial in result.front] == [4, 3]
    study = study_of([SHORT, SHORT], [6, 3], limits={}, pick={"limits": {"wcet_ms": {"max": 5}}})
    assert dse.pick(dse.run(study, "rule", workers=0)).design == {"x": 1}


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_one_that_was_cut_short_is_taken_again_at_the_same_length(error):
    def fails_at_first():
        if len(sampled()) == 1:
            raise error("the board went away")
        return 3

    study = study_of([SHORT], [fails_at_first])
    if error is KeyboardInterrupt:
        with pytest.raises(KeyboardInterrupt):
            run(study)
    else:
        assert "the board went away" in run(study).trials[0].reason
    assert dse.pick("out") is None
    assert dse.pick(run(study, retry_failed=True)) and sampled() == ["0:5000"] * 2
