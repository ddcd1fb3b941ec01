"""Held-out error of each network after the default training, and after three times as much."""

from statistics import mean

from benchmarks.sizing_study import SizingStudy
from dse.evaluators.perception.architecture import Training

if __name__ == "__main__":
    default, longer = (
        SizingStudy({"settings.training.steps": Training().steps * factor}).networks(3, "mse") for factor in (1, 3)
    )
    for component, size in default:
        means = (mean(errors[component] for errors in trained[component, size]) for trained in (default, longer))
        print(f"{component:9}{size}", *(f"{each:.4f}" for each in means), sep="  ")
