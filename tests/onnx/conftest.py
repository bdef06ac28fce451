import onnx
import onnxruntime
import pytest

from nearnet import export_onnx


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Give a function from a model to a session of its checked graph."""
    path = tmp_path_factory.mktemp("onnx") / "model.onnx"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1

    def export(model, **settings):
        export_onnx(model, path, include_rows=True, **settings)
        onnx.checker.check_model(path, full_check=True)
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    return export
