"""Which unproven designs matter: those that would change the answer if they had their proof."""

from collections.abc import Sequence

from dse.analysis.decision import qualifies
from dse.analysis.findings import Findings
from dse.analysis.ranking import Ranking
from dse.core.observation import Purpose
from dse.core.trial import Trial
from dse.study.definition import Pick


class Prospects:
    """Of the designs that break no limit, of the study or of `rule`."""

    def __init__(self, result: Findings, rule: Pick) -> None:
        self._result = result
        self._rule = rule
        self._needed = dict.fromkeys([*result.record.study.judge(Purpose.SEARCH).needed, *rule.limits])
        self.unproven = [trial for trial in result.candidates if trial.unproven and self._lacks_only_proof(trial)]

    @property
    def proven(self) -> list[Trial]:
        return [trial for trial in self._result.ranking.trials if qualifies(trial, self._rule)]

    def lacking(self, trial: Trial) -> list[str]:
        """The metrics that it needs, and has no value for."""
        return [name for name in self._needed if name in trial.unproven]

    def contenders(self, unproven: Sequence[Trial]) -> list[Trial]:
        """Those that would be on the front if all of them were proven, beginning with any that would be recommended.
        One that lacks even a least value of an objective might be anywhere, and comes last."""
        if not unproven:
            return []
        assumed = [trial.assuming_proof(self._result.objectives) for trial in unproven]
        ranking = Ranking([*self.proven, *assumed], self._result.aims)
        unranked = [trial for trial in assumed if trial.number not in ranking.rows]
        leaders = filter(None, [ranking.choice(self._rule.weights), *ranking.front, *unranked])
        by_number = {trial.number: trial for trial in unproven}
        numbers = dict.fromkeys(trial.number for trial in leaders)
        return [by_number[number] for number in numbers if number in by_number]

    def _lacks_only_proof(self, trial: Trial) -> bool:
        if trial.state not in ("ok", "unproven") or not self.lacking(trial):
            return False
        figures = [trial.metrics, *trial.replicates, *trial.other_replicates]
        for name, limit in self._rule.limits.items():
            if any(limit.excess(each[name]) > 0 for each in figures if name in each):
                return False
            if name in trial.unproven and limit.rules_out(trial.unproven[name]):
                return False
        return True
