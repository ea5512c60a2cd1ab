import onnxruntime
import pytest

from hitweave.errors import InputError
from hitweave.models.folder import load_model, require_device

pytestmark = pytest.mark.skipif(onnxruntime.get_device() != "CPU", reason="CUDA may be there")


@pytest.mark.parametrize(("device", "words"), [("cuda", "onnxruntime-gpu"), ("tpu", "cpu, cuda")])
def test_a_device_that_is_not_there_is_refused(device, words):
    load_model("weave")  # a model that is kept for the CPU must not serve
    with pytest.raises(InputError, match=words):
        load_model("weave", device=device)


def test_cudas_libraries_are_loaded_first_and_only_for_cuda(monkeypatch):
    calls, providers = [], onnxruntime.get_available_providers()
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: calls.append("preload"))
    monkeypatch.setattr(
        onnxruntime, "get_available_providers", lambda: calls.append("ask") or providers
    )
    require_device("cpu")
    with pytest.raises(InputError):
        load_model("weave", device="cuda")
    assert calls == ["ask", "preload", "ask"]


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_cuda_that_is_listed_but_does_not_start_is_refused(monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    with pytest.raises(InputError, match="cannot use CUDA"):
        load_model("weave", device="cuda")
