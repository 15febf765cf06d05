import pytest

from gravibert.training.fit import train
from gravibert.training.schedule import Schedule


@pytest.fixture
def run(configure, small, tmp_path):
    return lambda *overrides: train(configure(*small, f"runs_dir={tmp_path}", *overrides), overrides)


@pytest.fixture
def stop_at(monkeypatch):
    """Make the next run fail once, at the end of this step."""

    def arm(step):
        original = Schedule.on_train_batch_end

        def fail(self, trainer, *arguments):
            if trainer.global_step == step:
                monkeypatch.setattr(Schedule, "on_train_batch_end", original)
                raise ConnectionError
            original(self, trainer, *arguments)

        monkeypatch.setattr(Schedule, "on_train_batch_end", fail)
        return pytest.raises(ConnectionError)

    return arm
