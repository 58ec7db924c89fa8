"""Registers the "dfccl" backend with PyTorch, whichever of the two is imported first.

Every `import torch` runs this, and fails if it raises. So it lies outside the package, and loads
neither dfccl nor PyTorch: a broken installation shows only when a group is made.
"""

from __future__ import annotations

import sys
import warnings
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_C10D = "torch.distributed.distributed_c10d"


def register() -> None:
    """Register now, or as soon as torch.distributed has been imported."""
    if hasattr(sys.modules.get(_C10D), "Backend"):
        _register_with(sys.modules[_C10D])
    elif _WATCHER not in sys.meta_path:
        sys.meta_path.insert(0, _WATCHER)


def _register_with(c10d: ModuleType) -> None:
    try:
        if not c10d.Backend._plugins:
            c10d.Backend._plugins = _Plugins()
        c10d.Backend.register_backend("dfccl", _create, extended_api=True, devices=["cpu", "cuda"])
    except Exception as error:
        warnings.warn(f"dfccl could not register with this PyTorch: {error!r}", stacklevel=2)


def _create(options: Any, pg_options: object) -> Any:
    from dfccl._torch.create import create

    # PyTorch tells a backend neither device_id nor the backend string. Its caller has both.
    return create(options, pg_options, sys._getframe(1).f_locals)


class _Plugins(dict[str, Any]):
    """Once PyTorch 2.10 sees any plug-in here, it gives a "cpu:gloo" group no default backend."""

    def keys(self) -> Any:
        return [name for name in self if name != "DFCCL"]


class _Watcher:
    """An import hook that finds nothing itself, and leaves once it has registered."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != _C10D:
            return None
        others = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            loader: Any = _Loader(spec.loader)
            spec.loader = loader
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        # A new list, as another thread's import may be walking the old one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not _WATCHER]
        _register_with(module)


_WATCHER = _Watcher()
