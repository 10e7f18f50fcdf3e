"""Keeps the pools on their last good revision until a new one has been promoted."""

from shorttail.api import overrides
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.remediation import TrialPhase
from shorttail.api.revisions import Revision
from shorttail.decide.pods import Candidate
from shorttail.decide.remedies.state import Trial
from shorttail.observe import revisions
from shorttail.observe.cache.cluster import View
from shorttail.observe.cache.records import Resource


class Rollouts:
    def __init__(self, view: View) -> None:
        self._view = view
        self.kept: Revision | None = None
        """What the pools run in place of the spec's revision, if anything."""

    def update(self, resource: Resource, spec: AIDeploymentSpec, trial: Trial | None) -> None:
        if spec.remediation.rollouts != "RollBack" or not spec.model.image:
            self.kept = None
            return
        wanted = Revision.of(spec)
        # A Deployment that someone has deleted comes back with the revision that it had.
        written = revisions.written(resource, self._view) or ([self.kept] if self.kept else [])
        promoted = trial and (trial.revision, trial.phase) == (wanted.name, TrialPhase.PROMOTED)
        comparable = (each for each in written if each.interface == wanted.interface)
        self.kept = None if promoted or wanted in written else next(comparable, None)

    def candidate(self, resource: Resource, spec: AIDeploymentSpec) -> Candidate | None:
        if self.kept is None:
            return None
        name = Revision.of(spec).name
        forced = resource.overrides.get(overrides.PROMOTE, "").strip() == name
        return Candidate(name, resource.revision, forced)
