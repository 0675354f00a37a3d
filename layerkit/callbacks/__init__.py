"""Objects that `fit`, `evaluate` and `predict` tell of their progress."""

from layerkit.callbacks.backup import BackupAndRestore
from layerkit.callbacks.callback import Callback
from layerkit.callbacks.callback_list import CallbackList
from layerkit.callbacks.checkpoint import ModelCheckpoint
from layerkit.callbacks.csv_logger import CSVLogger
from layerkit.callbacks.history import History
from layerkit.callbacks.monitoring import EarlyStopping, ReduceLROnPlateau
from layerkit.callbacks.progress import ProgbarLogger
from layerkit.callbacks.remote import RemoteMonitor
from layerkit.callbacks.steering import LambdaCallback, LearningRateScheduler, SwapEMAWeights, TerminateOnNaN
from layerkit.callbacks.tensorboard import TensorBoard

__all__ = [
    "BackupAndRestore",
    "Callback",
    "CallbackList",
    "CSVLogger",
    "EarlyStopping",
    "History",
    "LambdaCallback",
    "LearningRateScheduler",
    "ModelCheckpoint",
    "ProgbarLogger",
    "ReduceLROnPlateau",
    "RemoteMonitor",
    "SwapEMAWeights",
    "TensorBoard",
    "TerminateOnNaN",
]
