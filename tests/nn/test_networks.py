from copy import deepcopy

import numpy as np
import pytest
import torch

from experiments.plain import PlainNetwork
from gravibert.nn.dropout import Dropout
from gravibert.nn.encoder import Attention, sinusoids
from gravibert.nn.heads.regressor import Quantiles, Regressor
from gravibert.physics import noise
from gravibert.trained.predictor import for_inference


@pytest.fixture(scope="module")
def paper(configure):
    torch.manual_seed(0)
    settings = configure("model=paper", "protocol=paper")
    network = Regressor(settings.model, settings.protocol)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):  # as training leaves them
            module.momentum = 1.0
            torch.nn.init.normal_(module.weight, 1, 0.2)
            torch.nn.init.normal_(module.bias, 0, 0.2)
    with torch.no_grad():
        network(1e-22 * torch.randn(1, 4096))
    return network.eval()


def padded(*lengths):
    strain = 1e-22 * torch.randn(len(lengths), 4096, generator=torch.Generator().manual_seed(0))
    return strain * (torch.arange(4096) < torch.tensor(lengths)[:, None])


def test_the_paper_model_has_its_size(paper):
    assert sum(each.numel() for each in paper.parameters()) == pytest.approx(3.44e6, abs=0.005e6)


@pytest.mark.parametrize("lengths", [(4096, 2001), (1203, 900)])
def test_the_paper_model_gives_what_stock_layers_give(paper, lengths):
    strain = padded(*lengths)
    with torch.no_grad():
        expected = PlainNetwork(paper).eval()(strain, padded=True)
        torch.testing.assert_close(paper(strain)[:, 0], expected, atol=1e-5, rtol=0)
        for precision, tolerance in ("float32", 1e-5), ("bf16", 5e-3):
            with torch.autocast("cpu", enabled=precision == "bf16"):
                quick = for_inference(deepcopy(paper), torch.device("cpu"), precision)(strain)
            torch.testing.assert_close(quick[:, 0], expected, atol=tolerance, rtol=0)


def test_the_positional_code_is_vaswanis():
    assert sinusoids(9, 8)[5, 2:4].tolist() == pytest.approx([np.sin(0.5), np.cos(0.5)])


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.1)(torch.ones(4, 100_001))
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.9])
    for offset in range(4):  # each quarter of the random word
        assert (dropped.flatten()[offset::4] == 0).float().mean() == pytest.approx(0.1, abs=0.004)


def test_attention_with_dropout_is_the_fused_one_on_average():
    torch.manual_seed(0)
    attention, x, valid = Attention(8, 2, 0.1), 3 * torch.randn(1, 6, 8), torch.arange(6)[None] < 4
    with torch.no_grad():
        mean = attention(*[x.expand(20_000, -1, -1)] * 2, valid).mean(dim=0, keepdim=True)
        torch.testing.assert_close(mean, attention.eval()(x, x, valid), atol=0.02, rtol=0)


def test_calibration_mends_intervals_of_the_wrong_width():
    torch.manual_seed(0)
    head = Quantiles(4)
    outputs = head(torch.zeros(20_000, 5, 4))
    head.calibrate(outputs, 3 * torch.randn(20_000, 4))
    expected = 3 * torch.special.ndtri(head.probabilities).expand(-1, 4)
    torch.testing.assert_close(head.calibrated(outputs)[0], expected, atol=0, rtol=0.03)


def test_the_pinball_loss_is_least_at_the_true_quantiles():
    head, truth = Quantiles(4), (torch.arange(10_000.0)[:, None].expand(-1, 4) + 0.5) / 10_000
    quantiles = head.probabilities.expand(1, -1, 4).clone().requires_grad_()
    head.loss(quantiles, truth).backward()
    assert quantiles.grad.abs().max() < 1e-4


def test_matched_filters_take_out_time_and_phase(configure, dataset):
    torch.manual_seed(0)
    settings, signals = configure("model=fast"), dataset(snr=30.0).open("train")
    front = Regressor(settings.model, settings.protocol).backbone.extractor
    clean, lengths = signals.clean(np.arange(48)), torch.full((48,), 4096)
    front.set_whitening(signals.whitening)
    front.fit(*signals.examples(48))
    white = noise.whiten(clean, signals.whitening)
    ramp = noise.phase_ramp(torch.linspace(-0.1, 0.1, 48), torch.linspace(0, 20, 48), signals.frequencies)
    still, moved = (
        front.describe(noise.colour(x, signals.whitening), lengths)[2] for x in (white, white * ramp)
    )
    assert ((still - moved).norm(dim=1) / still.norm(dim=1)).median() < 0.03
    assert (still - still.roll(1, 0)).norm(dim=1).median() > 0.3 * still.norm(
        dim=1
    ).median()  # sources differ


def test_matched_filters_follow_a_new_detector(configure, dataset):
    torch.manual_seed(0)
    settings, lengths = configure("model=fast", "model.matched.templates=4"), torch.full((4,), 4096)
    front = Regressor(settings.model, settings.protocol).backbone.extractor
    old, new = (dataset(detector=name).open("train") for name in ("ET_B", "aLIGO_early"))
    front.set_whitening(old.whitening)
    front.fit(*old.examples(4))
    front.set_whitening(new.whitening)
    loudness = front.describe(new.clean(np.arange(4)), lengths)[1][:, -1].expm1()
    np.testing.assert_allclose(loudness, 10, rtol=0.003)
