"""Logs a run's best model, so that `mlflow.pyfunc.load_model("runs:/ID/model")` opens it."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from components.errors import BadInput
from components.inference.folder import PRODUCT, write_folder
from orchestrator.graph.plain import digest
from orchestrator.masking import masked
from orchestrator.report.model import chosen_model, chosen_trial
from orchestrator.report.page.runs import Run
from orchestrator.store.store import Store
from orchestrator.tracking.provenance import package_versions

if TYPE_CHECKING:
    from mlflow import MlflowClient

MODEL = "model"
DIGEST_TAG = "model.digest"
SERVED = Path(__file__).with_name("served.py")


def log_model(client: MlflowClient, run_id: str, results: dict[str, Any], store: str, beat: Callable[[], None]) -> None:
    """Upload the model, unless the run has this very one. Where there is none to export, a tag says why."""
    tags = client.get_run(run_id).data.tags
    try:
        run = Run(results["name"], results, {}, Store(store))
        found = digest(chosen_trial(run)["keys"])[:16]
        if tags.get(DIGEST_TAG) == found:
            return
        contents = chosen_model(run)
    except BadInput as error:
        if DIGEST_TAG not in tags and tags.get(MODEL) != (cause := masked(f"not logged: {error}")):
            client.set_tag(run_id, MODEL, cause)
        return
    beat()
    from mlflow.pyfunc import save_model

    versions = package_versions()
    with tempfile.TemporaryDirectory(prefix="anyshot3d-") as scratch:
        folder, logged = Path(scratch, PRODUCT), Path(scratch, MODEL)
        write_folder(folder, contents)
        save_model(
            str(logged),
            python_model=str(SERVED),
            artifacts={MODEL: str(folder)},
            model_config={"trust_code": False},
            signature=False,
            # Left to itself, MLflow loads the model in another process to find out what it imports.
            pip_requirements=[f"{name}=={versions[name]}" for name in (PRODUCT, "mlflow") if name in versions],
        )
        beat()
        client.log_artifacts(run_id, str(logged), MODEL)
    client.set_tag(run_id, MODEL, f"runs:/{run_id}/{MODEL}")
    client.set_tag(run_id, DIGEST_TAG, found)
