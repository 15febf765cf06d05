from itertools import groupby

import numpy as np
import pytest
import torch

from gravibert.nn.heads.latents import LatentPredictor
from gravibert.nn.heads.masking import hidden_spans
from gravibert.settings import Masking


@pytest.mark.parametrize(("ratio", "length"), [(0.15, 32), (0.5, 4), (0.3, 64)])
def test_spans_have_their_ratio_and_a_geometric_length(ratio, length):
    hidden = hidden_spans(40, 32768, Masking(ratio, length), np.random.default_rng(0)).numpy()
    spans = np.array(
        [len(list(run)) for row in hidden.tolist() for is_hidden, run in groupby(row) if is_hidden]
    )
    assert hidden.mean() == pytest.approx(ratio, rel=0.04)
    assert spans.mean() == pytest.approx(length, rel=0.04)
    assert spans.var() == pytest.approx(length * (length - 1), rel=0.15)


def test_every_position_is_as_likely_to_be_hidden():
    hidden = hidden_spans(8000, 256, Masking(), np.random.default_rng(0))
    np.testing.assert_allclose(hidden.float().mean(dim=0), 0.15, atol=0.016)


def test_padded_samples_have_no_effect_on_the_loss_mask(configure):
    settings = configure("model=paper", "protocol=paper")
    network, lengths = LatentPredictor(settings.model, settings.protocol), torch.tensor([4096, 1003, 17])
    hidden = hidden_spans(3, 4096, Masking(), np.random.default_rng(0))
    padding = torch.arange(4096) >= lengths[:, None]
    expected = (hidden & ~padding).float()[:, None]
    for _ in range(3):  # eq. 16, as the paper pools it
        expected = torch.nn.functional.max_pool1d(expected, 2)
    for variant in hidden, hidden | padding, hidden & ~padding:
        assert torch.equal(network.loss_mask(variant, lengths), expected[:, 0].bool())


@pytest.mark.parametrize("model", ["compact", "fast"])
def test_the_target_is_the_unmasked_latent_and_takes_no_gradient(configure, model):
    settings = configure(f"model={model}")
    network, strain = LatentPredictor(settings.model, settings.protocol).eval(), 1e-22 * torch.randn(2, 4096)
    predicted, target = network(strain, torch.ones(2, 4096, dtype=torch.bool))
    assert predicted.requires_grad and not target.requires_grad
    torch.testing.assert_close(
        target, network.backbone.embed(strain, network.backbone.lengths(strain))[0].flatten(0, 1)
    )
    torch.testing.assert_close(*predicted.chunk(2))  # with all hidden, nothing of the strain gets through
