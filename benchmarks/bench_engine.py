"""The engine's own speed: against Ray Tune and Optuna on SQLite, how busy it keeps workers, and how many it can feed.

RAY_TUNE_PATH names a folder with what `ray[tune]` adds, if that is not installed. Rates leave out Ray's start: they
run from the first evaluation's start to the last one's end.
"""

import os
import tempfile
import time
from random import Random

import optuna

import dse
from benchmarks.harness import best_seconds, emit, emit_missing, find_peer, remark
from dse.execution.ray_session import ray_session

WORKERS, NAMES = 2, ("x", "y", "z")


def evaluate(design, seed, seconds=0.0, spread=0.0):
    began = time.time()
    if seconds:
        time.sleep(seconds * (1 + spread * Random(repr(design)).uniform(-1, 1)))
    return {"error": sum((value - 0.3) ** 2 for value in design.values()), "began": began, "ended": time.time()}


def ours(folder, strategy, budget, workers, **settings):
    """Each evaluation's start and end."""
    parameters = {name: {"min": 0.0, "max": 1.0} for name in NAMES}
    study = dse.Study(evaluator=evaluate, parameters=parameters, objectives={"error": "min"}, settings=settings)
    result = dse.run(study, tempfile.mkdtemp(dir=folder), strategy=strategy, budget=budget, workers=workers)
    return [(trial.metrics["began"], trial.metrics["ended"]) for trial in result.trials]


def ray_tune(folder, budget):
    """At its fastest: actors are reused, and nothing is logged or printed."""
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
    with ray_session(None, WORKERS):
        from ray import tune
        from ray.tune.search.optuna import OptunaSearch

        search = OptunaSearch(metric="error", mode="min", seed=0)
        config = tune.TuneConfig(
            search_alg=search, num_samples=budget, reuse_actors=True, max_concurrent_trials=WORKERS
        )
        space, run = {name: tune.uniform(0, 1) for name in NAMES}, tune.RunConfig(storage_path=folder, verbose=0)
        results = tune.Tuner(
            lambda design: evaluate(design, 0, 0.01), param_space=space, tune_config=config, run_config=run
        ).fit()
        return [(result.metrics["began"], result.metrics["ended"]) for result in results]


def optuna_sqlite(folder, sampler, budget):
    storage = f"sqlite:///{tempfile.mkdtemp(dir=folder)}/study.db"
    study = optuna.create_study(storage=storage, sampler=sampler)
    study.optimize(lambda trial: evaluate({n: trial.suggest_float(n, 0, 1) for n in NAMES}, 0)["error"], budget)


def milliseconds(spans):
    return 1000 * (max(end for _, end in spans) - min(start for start, _ in spans)) / len(spans)


def busy(spans, workers):
    """From when every worker has begun until the last design starts, after which some must be idle."""
    starts = sorted(start for start, _ in spans)
    first, last = starts[2 * workers], starts[-1]
    return sum(max(min(end, last) - max(start, first), 0) for start, end in spans) / (last - first) / workers


def main(folder):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for strategy, sampler, budget in (
        ("random", optuna.samplers.RandomSampler, 1000),
        ("optuna:tpe", optuna.samplers.TPESampler, 300),
    ):
        own = best_seconds(lambda s=strategy, b=budget: ours(folder, s, b, 0), 2)
        theirs = best_seconds(lambda s=sampler, b=budget: optuna_sqlite(folder, s(seed=0), b), 1)
        if strategy == "random":
            emit("instant", "optuna-sqlite", 1000 * own / budget, 1000 * theirs / budget, "ms")
        else:
            remark(
                f"instant, with TPE on both sides: {1000 * own / budget:.2f} ms against {1000 * theirs / budget:.2f} ms"
            )
    if find_peer("pyarrow", "RAY_TUNE_PATH"):
        theirs = milliseconds(ray_tune(folder, 200))
        for strategy in ("optuna:tpe", "guided"):
            emit(
                f"10 ms, {strategy}",
                "ray-tune",
                milliseconds(ours(folder, strategy, 200, WORKERS, seconds=0.01)),
                theirs,
                "ms",
            )
    else:
        emit_missing("10 ms", "ray-tune", "set RAY_TUNE_PATH")
    remark(
        f"instant on {WORKERS} workers, random: {milliseconds(ours(folder, 'random', 3000, WORKERS)):.2f} ms a trial"
    )
    for workers, seconds, budget in ((WORKERS, 1, 40), (64, 5, 700), (64, 0.05, 700)):
        spans = ours(folder, "guided", budget, workers, seconds=seconds, spread=0.8)
        later = sorted(spans)[2 * workers :]
        remark(
            f"guided, {workers} x {seconds} s: {busy(spans, workers):.1%} busy, {milliseconds(later):.1f} ms a trial"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(name)
