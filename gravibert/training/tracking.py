"""One Weights & Biases run for each job: online if a key is set, else offline, and never a prompt."""

import logging
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gravibert.errors import InputError
from gravibert.settings import Logger
from gravibert.settings.components import construct
from gravibert.storage.folder import CONFIG, flatten

log = logging.getLogger(__name__)

_PATIENCE = 30  # seconds to wait for the server


def choose_mode(requested: str) -> str:
    """A key is in `WANDB_API_KEY`, or where `wandb login` left it. `wandb offline` overrules it."""
    if requested != "auto":
        return requested
    import wandb
    from requests.utils import get_netrc_auth

    folder = Path(os.environ.get("WANDB_CONFIG_DIR", "~/.config/wandb")).expanduser()
    stored = wandb.Settings(silent=True, settings_system=str(folder / "settings"))
    default = stored.base_url
    stored.update_from_system_settings()
    if (mode := os.environ.get("WANDB_MODE", stored.mode)) in ("offline", "dryrun", "disabled"):
        return mode.replace("dryrun", "offline")
    server = os.environ.get("WANDB_BASE_URL", stored.base_url)
    servers = [server, "https://api.wandb.ai"] if server == default else [server]  # W&B takes either's key
    return "online" if os.environ.get("WANDB_API_KEY") or any(map(get_netrc_auth, servers)) else "offline"


def earlier_id(folder: Path) -> str | None:
    """The W&B run that this run folder last logged to. W&B names its own log for it."""
    logs = list(folder.glob("wandb/*/run-*.wandb")) if (folder / CONFIG).exists() else []
    return max(logs, key=lambda path: path.stat().st_mtime).stem.removeprefix("run-") if logs else None


@contextmanager
def tracked(settings: Logger, folder: Path, job_type: str, record: dict[str, Any]) -> Iterator[Any]:
    """Yield the job's `wandb.Run`, or `None` if logging is disabled. A resumed job keeps its run."""
    mode = choose_mode(settings.mode)
    if mode == "disabled":
        yield None
        return
    import wandb

    earlier = earlier_id(folder)

    def start(mode: Any) -> wandb.Run:
        options = wandb.Settings(
            silent=True,
            console="off",
            init_timeout=_PATIENCE,
            finish_timeout=_PATIENCE,
            login_timeout=1,
            x_disable_stats=mode == "offline",
            x_disable_meta=mode == "offline",
        )
        return wandb.init(
            id=earlier,
            resume="allow" if earlier else None,
            entity=settings.entity,
            project=settings.project,
            group=settings.group,
            tags=settings.tags,
            name=folder.name,
            job_type=job_type,
            dir=folder.resolve(),  # W&B's process may be shared, and work in another folder
            config=record,
            mode=mode,
            settings=options,
        )

    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # or an offline run would still call out
    try:
        run = start(mode)
    except wandb.Error:
        if mode == "offline":
            raise
        log.warning("W&B cannot be reached, or refused the key: logging offline")
        wandb.teardown()
        run = start("offline")
    if not run.offline:
        log.info("W&B: %s", run.url)
    failed = True
    try:
        yield run
        failed = False
    finally:
        with tolerated():
            run.finish(int(failed))


@contextmanager
def tolerated() -> Iterator[None]:
    """W&B's process can die before ours, as when Slurm requeues a job. That must not fail the job."""
    try:
        yield
    except Exception as error:  # it has no common class for these
        warnings.warn(f"W&B has stopped logging ({type(error).__name__}); the run goes on", stacklevel=1)


def other_loggers(settings: Logger, folder: Path) -> list[Any]:
    """The Lightning logger that the settings name beside W&B, if any. By default it writes into `folder`."""
    if not settings.extra:
        return []
    from lightning.pytorch.loggers import Logger as LightningLogger

    try:
        return [construct("logger", settings.extra, LightningLogger, save_dir=str(folder))]
    except ModuleNotFoundError as error:
        raise InputError(f"logger: {' '.join(str(error).split())}") from None


def log_results(run: Any, loggers: Sequence[Any], metrics: Mapping[str, Any], folder: Path) -> None:
    """Log the test scores, as `test/mae/mass_1` and so on. W&B also gets the report and the best checkpoint.

    Args:
        run: What `tracked` yields.
        loggers: What `other_loggers` gives.
        metrics: As in `metrics.json`.
        folder: The run's folder.
    """
    scores = flatten({"test": metrics["test"]}, "/")
    for logger in loggers:
        logger.log_metrics(scores, metrics.get("steps", 0))
        logger.finalize("success")
    if run is not None:
        _upload(run, scores, folder)


@tolerated()
def _upload(run: Any, scores: dict[str, Any], folder: Path) -> None:
    import wandb

    page = wandb.Html((folder / "report.html").read_text(encoding="utf-8"), inject=False)
    run.log(scores | {"report": page})
    if (best := folder / "best.ckpt").exists():
        model = wandb.Artifact(f"model-{run.id}", type="model")
        model.add_file(str(best), policy="immutable", skip_cache=True)  # no copy in the home folder
        run.log_artifact(model)
