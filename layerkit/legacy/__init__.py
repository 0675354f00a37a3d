"""Keras's names that layerkit's own modules do not have. Each works, or raises an error that says what to do.

The tables are in `old_names` and `keras_names.txt`. The core knows nothing of them: `install` hooks them in.
"""

import sys

from layerkit.legacy import attributes, modules


def install() -> None:
    attributes.install()
    for name in modules.HOOKED:
        if (module := sys.modules.get(f"layerkit.{name}".rstrip("."))) is not None:
            vars(module).setdefault("__getattr__", modules.attribute_hook(name))
    sys.meta_path.append(modules.AbsentModules())
