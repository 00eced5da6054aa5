"""`plan`."""

from components.errors import BadInput
from orchestrator.cli.options import DEFAULT_WORKDIR, Experiment, Keep, Overrides, StoreUrl, Workdir
from orchestrator.collector import uncollected


@uncollected()
def plan(
    experiment: Experiment,
    overrides: Overrides = None,
    workdir: Workdir = DEFAULT_WORKDIR,
    store: StoreUrl = None,
    keep: Keep = None,
) -> None:
    """Show which steps are stored, and which would run, why, and at what cost. Starts no Ray."""
    from orchestrator.experiment.load import located
    from orchestrator.graph.ledger import Ledger
    from orchestrator.graph.plan import refuse_costly_redo
    from orchestrator.places import Places
    from orchestrator.report.plan import print_plan
    from orchestrator.report.summary import print_heading
    from orchestrator.report.terminal import open_console
    from orchestrator.runner import preflight
    from orchestrator.search.expand import read_study
    from orchestrator.search.planned import plan_study
    from orchestrator.store.digests import FileDigests
    from orchestrator.store.store import Store

    places, console, keep = Places.of(workdir, store), open_console(), keep or []
    study, stored = read_study(experiment, overrides or (), FileDigests(places.digests)), Store(places.store)
    preflight.check_step_names(study, keep)
    print_heading(console, study)
    entries, has_test = plan_study(study, stored, keep)
    print_plan(console, entries, has_test, stored)
    for problem in study.missing:
        console.print(f"Missing: {problem}")
    try:
        with located(study.tree):
            # Counting this machine's devices imports Ray, so it is left out when nothing is asked of them.
            if study.threads > 1 or study.tree.has("resources"):
                preflight.check_resources(study)
            preflight.check_metric(study, Ledger())
        refuse_costly_redo(entries, stored, keep, redo=())
    except BadInput as error:
        console.print(f"`run` would stop: {error}")
