import numpy as np
import pytest
from scipy import ndimage

import emjax
from data_prep import _encoding, _patches
from data_prep import fashion as export
from emjax.datasets.fashion import PAIRS, FashionData
from tests.support import write_idx

RNG = np.random.default_rng(0)


def test_smoothing_is_a_convolution_whose_weights_add_up_to_1_at_the_edges_too():
    features, kernel = RNG.normal(size=(2, 7, 7, 3)), np.outer([0.3, 1, 0.3], [0.3, 1, 0.3])
    total, weight = (
        ndimage.convolve(x, kernel[None, :, :, None], mode="constant")
        for x in (features, np.ones_like(features))
    )
    np.testing.assert_allclose(_patches.smoothed(features, 0.3), total / weight, atol=1e-6)


def test_whitened_features_are_the_first_singular_vectors_of_the_centred_sample():
    sample = 5 + RNG.normal(size=(50, 8, 6)) @ RNG.normal(size=(6, 6))
    found, rows = _patches.whitening(sample, 4)(sample).reshape(-1, 4), sample.reshape(-1, 6)
    expected = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)[0][:, :4] * 399**0.5
    np.testing.assert_allclose(found, expected * np.sign(np.sum(found * expected, 0)), atol=5e-3)


def test_the_signs_that_a_library_gives_its_axes_make_no_difference(monkeypatch):
    sample, eigh = RNG.normal(size=(100, 5)), np.linalg.eigh
    before = _patches.whitening(sample, 3)(sample)
    monkeypatch.setattr(np.linalg, "eigh", lambda x: (eigh(x)[0], -eigh(x)[1]))
    np.testing.assert_array_equal(_patches.whitening(sample, 3)(sample), before)


def test_more_channels_than_there_are_or_than_vary_are_refused():
    with pytest.raises(emjax.Error, match=r"--whitened_channels=3 .* only 2 directions"):
        _patches.whitening(RNG.normal(size=(100, 2)) @ RNG.normal(size=(2, 5)), 3)
    with pytest.raises(emjax.Error, match="--whitened_channels=513 is more than the 512"):
        FashionData(backbone="resnet18", whitened_channels=513)


@pytest.mark.slow
def test_an_export_fits_its_whitening_on_no_pair_of_classes(tmp_path, monkeypatch):
    mixing, shown, placed = RNG.normal(size=(32 * 32, 512)), [], export._placed

    def encode(images):
        patches = images.reshape(-1, 7, 32, 7, 32).swapaxes(2, 3).reshape(-1, 7, 7, 32 * 32)
        return np.float16(patches / 255 @ mixing)

    def fitted(sample, channels, fit=_patches.whitening):
        assert len(sample) == len(shown)
        assert set(shown) == {(x, x) for x in range(10)}
        return fit(sample, channels)

    monkeypatch.setattr(_encoding, "encoder", lambda *_: (encode, {}))
    monkeypatch.setattr(export, "_placed", lambda *x: shown.append(x[2]) or placed(*x))
    monkeypatch.setattr(_patches, "whitening", fitted)
    settings = {"data_dir": tmp_path, "images_per_type": 2, "backbone": "resnet18"}
    changes = {"smoothing": 0.5, "whitened_channels": 4}
    export.build(**settings, **changes, source_dir=write_idx(tmp_path / "idx"))

    features = FashionData(**settings, **changes).read().features
    assert features.shape == (2, len(PAIRS), 49, 4)
    np.testing.assert_allclose(np.cov(features.reshape(-1, 4).T), np.eye(4), atol=0.3)
    assert FashionData(**settings).metadata() is None  # The plain features are another dataset.
    _, data = emjax.build(emjax.Fashion, data_dir=tmp_path)
    np.testing.assert_array_equal(data.arrays["features"], features)
