"""The data module under a Lightning trainer of the user's own."""

import lightning
import pytest
import torch

from gravibert.data.module import StrainDataModule


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

    def training_step(self, batch, index):
        self.seen.append(batch.strain)
        return self.weight.square().sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.fixture
def fit(dataset):
    def seen(start=None, workers=0, **options):
        quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
        trainer, recorder = lightning.Trainer(accelerator="cpu", **quiet, **options), Recorder()
        data = StrainDataModule(dataset(), batch_size=16, workers=workers)
        trainer.fit(recorder, data, ckpt_path=start, weights_only=True)
        return torch.stack(recorder.seen), trainer

    return seen


@pytest.mark.parametrize("options", [{}, {"workers": 1}, {"accumulate_grad_batches": 2}])
def test_short_epochs_go_on_through_fresh_batches(fit, options):
    batches = fit(limit_train_batches=2, max_epochs=5, **options)[0]
    assert len(batches.unique(dim=0)) == 10 and torch.equal(batches, fit(max_steps=10)[0])


def test_an_epoch_is_one_pass_over_the_training_signals(fit):
    assert len(fit(max_epochs=2, max_steps=50)[0]) == 2 * 48 // 16


@pytest.mark.parametrize("stop", [3, 4])
def test_a_trainer_resumes_with_the_next_batch(fit, tmp_path, stop):
    options = {"limit_train_batches": 2, "max_epochs": 4}
    before, trainer = fit(max_steps=stop, **options)
    trainer.save_checkpoint(tmp_path / "stopped.ckpt")
    batches = torch.cat([before, fit(tmp_path / "stopped.ckpt", **options)[0]])
    assert len(batches) > stop and torch.equal(batches, fit(max_steps=len(batches))[0])
