"""Fine-tunes and runs Hugging Face models, with the same bits however it is run."""

from lockstep import _library
from lockstep._model import Hit, Model
from lockstep._settings import TrainSettings
from lockstep._train import Progress, train

__all__ = ["Hit", "Model", "Progress", "TrainSettings", "train"]
__version__: str = _library.decode(_library.lib.ls_version())
