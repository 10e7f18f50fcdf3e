"""Keeps the pools on their last good revision until a new one has been promoted."""

from pydantic import ValidationError

from shorttail.api import overrides
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.remediation import TrialPhase
from shorttail.api.revisions import Revision
from shorttail.decide.inputs import Role
from shorttail.decide.pods import Candidate
from shorttail.decide.state import State
from shorttail.observe import revisions
from shorttail.observe.cache.cluster import View
from shorttail.observe.cache.records import Resource


class Rollouts:
    def __init__(self, view: View) -> None:
        self._view = view
        self.kept: Revision | None = None
        """What the pools run in place of the spec's revision, if anything."""

    def update(self, resource: Resource, spec: AIDeploymentSpec, state: State) -> None:
        if spec.remediation.rollouts != "RollBack" or not spec.model.image:
            self.kept = None
            return
        wanted, written = Revision.of(spec), revisions.written(resource, self._view)
        trial, pools = state.remedies.trial, state.of(Role.PRIMARY).pools.values()
        promoted = trial and (trial.revision, trial.phase) == (wanted.name, TrialPhase.PROMOTED)
        # Undoing a rollout that is going badly must not wait for a trial.
        in_doubt = written.rolling_out or any(p.revision and p.revision.blamed for p in pools)
        undoes = in_doubt and wanted.name in written.previous
        tried = trial is not None and trial.revision == wanted.name
        at_once = not tried and (undoes or written.cannot_start)
        if promoted or at_once or wanted in written.revisions:
            self.kept = None
            return
        # A Deployment that someone has deleted comes back with the revision that it had.
        known = written.revisions or ([self.kept] if self.kept else [])
        comparable = (each for each in known if each.interface == wanted.interface)
        self.kept = next((r for r in comparable if r == self.kept or _is_valid(r, resource)), None)

    def candidate(self, resource: Resource, spec: AIDeploymentSpec) -> Candidate | None:
        if self.kept is None:
            return None
        name = Revision.of(spec).name
        forced = resource.overrides.get(overrides.PROMOTE, "").strip() == name
        return Candidate(name, resource.revision, forced)


def _is_valid(revision: Revision, resource: Resource) -> bool:
    """Anyone may have edited the annotation that it comes from."""
    try:
        return bool(AIDeploymentSpec.model_validate(revision.put_into(resource.spec)).model.image)
    except ValidationError:
        return False
