"""Compile settings from any Keras, as the keyword arguments of `compile` in Keras 3's form."""

from typing import Any

from layerkit.formats.text import parse_json

Config = dict[str, Any]
_WITHOUT_EFFECT = ("jit_compile", "is_legacy_optimizer", "decay", "schedule_decay")
# Keras 1 and 2 knew metrics and losses by more names.
_NAMES = {"acc": "accuracy", "kullback_leibler_divergence": "kl_divergence", "logcosh": "log_cosh"}
_NAMES |= {"cosine_proximity": "cosine_similarity", "cosine": "cosine_similarity", "kld": "kl_divergence"}


def compile_config(stored: str | Config, generation: int) -> Config:
    config = parse_json(stored, "the training config") if isinstance(stored, str) else stored
    optimizer = config.get("optimizer_config", config.get("optimizer"))
    if generation > 2:
        others = {key: value for key, value in config.items() if key != "optimizer_config"}
        return {**others, "optimizer": optimizer}
    settings = {key: _objects(config.get(key)) for key in ("loss", "metrics", "weighted_metrics")}
    for key in ("metrics", "weighted_metrics"):
        if isinstance(lists := settings[key], list) and len(lists) == 1 and isinstance(lists[0], list):
            settings[key] = lists[0]  # tf.keras wrote a list for each output, even for one
    return {**settings, "loss_weights": config.get("loss_weights"), "optimizer": _optimizer(optimizer)}


def _optimizer(old: Any) -> Any:
    if not isinstance(old, dict):
        return old
    config = {"learning_rate" if key == "lr" else key: value for key, value in old["config"].items()}
    if config.get("decay"):
        schedule = {"initial_learning_rate": config["learning_rate"], "decay_steps": 1, "decay_rate": config["decay"]}
        config["learning_rate"] = {"class_name": "InverseTimeDecay", "config": schedule}
    for key in ("clipnorm", "clipvalue"):
        if not config.get(key):
            config.pop(key, None)
    config = {key: value for key, value in config.items() if key not in _WITHOUT_EFFECT}
    return {"class_name": old["class_name"].removeprefix("Custom>"), "config": config}


def _objects(value: Any) -> Any:
    """Losses or metrics, in any nesting."""
    if isinstance(value, str):
        return _NAMES.get(value, value)
    if isinstance(value, list):
        return [_objects(each) for each in value]
    if not isinstance(value, dict):
        return value
    if "class_name" not in value:
        return {key: _objects(each) for key, each in value.items()}
    config = value["config"]
    if not isinstance(config, dict):
        return value
    if value["class_name"] in ("MeanMetricWrapper", "LossFunctionWrapper"):
        # What tf.keras made of a name or a function. "accuracy" is still chosen from the loss.
        return _objects(config["name"] if config.get("name") in ("accuracy", "acc") else config["fn"])
    config = {key: each for key, each in config.items() if key != "fn" and (key, each) != ("reduction", "auto")}
    return {**value, "config": config}
