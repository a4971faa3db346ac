import hashlib

import numpy as np
import pytest

import emjax
from data_prep import _encoding
from data_prep import fashion as export
from emjax.datasets.fashion import FashionData, draw
from emjax.readers import weights as weight_files
from tests.support import write_idx

pytestmark = pytest.mark.oracle


def encoding_only_the_last(backbone, weights, encoder=_encoding.features_of):
    """An encoder that gives a whole batch the features of its last image, which is far quicker."""
    encode = encoder(backbone, weights)
    return lambda images: np.repeat(encode(images[-1:]), len(images), axis=0)


def test_convnext_matches_transformers_from_timms_layout_and_from_torchvisions(
    tmp_path, monkeypatch
):
    import torch
    from safetensors.torch import save_file

    from tests.data_prep import networks

    model = networks.convnext()
    timm, torchvision = (
        {networks.renamed(name, rules): tensor for name, tensor in model.state_dict().items()}
        for rules in (networks.TIMM_CONVNEXT, networks.TORCHVISION_CONVNEXT)
    )
    save_file(timm, tmp_path / "timm.safetensors")
    torchvision = {k: x[:, None, None] if "layer_scale" in k else x for k, x in torchvision.items()}
    torch.save(torchvision, pth := tmp_path / "torchvision.pth")

    grey = np.random.default_rng(0).integers(256, size=(2, 64, 64), dtype=np.uint8)
    found = _encoding.features_of("convnext_tiny", tmp_path / "timm.safetensors")(grey)
    np.testing.assert_allclose(found, networks.features_of(model, grey), atol=5e-5)

    monkeypatch.setattr(_encoding, "features_of", encoding_only_the_last)
    common = {"data_dir": tmp_path, "images_per_type": 2}
    export.build(**common, weights=str(pth), source_dir=write_idx(tmp_path / "idx"))
    dataset = FashionData(**common, weights_id=hashlib.sha256(pth.read_bytes()).hexdigest()[:8])
    (example,) = dataset.select("train", [89])
    expected = networks.features_of(model, draw(example["items"], example["boxes"])[None])[0]
    assert expected.shape == (7, 7, 768)
    np.testing.assert_allclose(example["features"], expected, rtol=1e-3, atol=1e-4)


def test_pretrained_convnext_matches_transformers():
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

    from tests.data_prep import networks

    try:
        tensors = weight_files.read(weight_files.download("convnext_tiny"))
    except emjax.Error as error:
        if not isinstance(error.__cause__, HfHubHTTPError | LocalEntryNotFoundError):
            raise
        pytest.skip("this hub, or mirror of it, does not serve ConvNeXt")
    model = networks.loaded(networks.convnext(), tensors, networks.TIMM_CONVNEXT)
    items = np.random.default_rng(0).integers(256, size=(2, 28, 28), dtype=np.uint8)
    grey = draw(items, np.array([[10, 20, 58, 68], [150, 90, 198, 138]]))[None]
    encode = _encoding.features_of("convnext_tiny", weight_files.download("convnext_tiny"))
    np.testing.assert_allclose(encode(grey), networks.features_of(model, grey), atol=1e-3)


@pytest.mark.parametrize(
    ("backbone", "stages"), [("resnet18_layer3", [3]), ("resnet18_layer2_3", [2, 3])]
)
def test_the_inner_stages_of_resnet_match_transformers(backbone, stages):
    from tests.data_prep import networks

    tensors = weight_files.read(weight_files.download(backbone))
    grey = np.random.default_rng(0).integers(256, size=(1, 224, 224), dtype=np.uint8)
    found = _encoding.features_of(backbone, weight_files.download(backbone))(grey)
    assert found.shape[1:] == FashionData(backbone=backbone).feature_shape
    expected = [networks.features_of(networks.resnet(tensors), grey, stage) for stage in stages]
    np.testing.assert_allclose(found, np.concatenate(expected, axis=-1), atol=1e-3)


def test_a_state_dict_reads_as_pytorch_saved_it(tmp_path):
    import torch

    whole = torch.arange(24.0).reshape(4, 6)
    tensors = torch.nn.BatchNorm1d(2).state_dict()
    tensors.update(view=whole[1:, ::2].T, half=whole.half(), parameter=torch.nn.Parameter(whole))
    torch.save(tensors, tmp_path / "state.pth")
    found = weight_files.read(tmp_path / "state.pth")
    assert list(found) == list(tensors)
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(found[name], tensor.detach().numpy(), strict=True)
