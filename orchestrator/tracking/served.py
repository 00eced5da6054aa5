"""What MLflow loads for a logged model. This file is copied into it, so that nothing is pickled."""

from typing import Any

import numpy as np
import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel

from components.data.formats.columns import name_columns, scan_of
from components.data.formats.scan import Declared
from components.errors import BadInput

INPUT = "the model's input"


class Served(PythonModel):
    def load_context(self, context: Any) -> None:
        # Logging a model runs this file too, and has no need of torch.
        from components.inference.exported import load_exported

        self.exported = load_exported(context.artifacts["model"], trust_code=context.model_config["trust_code"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Label one scan: a table with the columns of a CSV scan, or an (N, 3 or more) array."""
        from components.inference.labelling import label_arrays

        if isinstance(model_input, pd.DataFrame) and not isinstance(model_input.columns, pd.RangeIndex):
            columns = {str(name): column.to_numpy() for name, column in model_input.items()}
        elif np.ndim(model_input) == 2:
            columns = dict(name_columns(INPUT, list(np.asarray(model_input).T), None))
        else:
            raise BadInput(f"{INPUT} must be a table with a row for each point")
        scan = scan_of(INPUT, columns, Declared())
        model, card = self.exported.model, self.exported.card
        label, confidence = label_arrays(model, card, scan.coord, scan.color, scan.normal, scan.intensity)
        names = np.array([*card.classes, ""], dtype=object)
        return pd.DataFrame({"label": label, "confidence": confidence, "class": names[label]})


set_model(Served())
