"""Has Orbax write and read a flat dict of NumPy arrays, in one process and without the others."""

import asyncio
import glob
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
import tensorstore


class _FromAnyProcess(ocp.type_handlers.NumpyHandler):
    """Orbax's own handler writes only in process 0, whichever process is named as the primary."""

    async def serialize(
        self, values: Sequence[np.ndarray], infos: Sequence[Any], args: Any = None
    ) -> list[Any]:
        async def write(value: np.ndarray, info: Any) -> None:
            await info.await_path_creation()
            layout = info.is_ocdbt_checkpoint, value.shape, value.shape, value.dtype
            process = 0 if info.is_ocdbt_checkpoint else None
            spec = ocp.type_handlers.get_json_tspec_write(info, *layout, process_index=process)
            stored = await tensorstore.open(
                spec, create=True, open=True, dtype=value.dtype, context=info.ts_context
            )
            await stored.write(value)

        await asyncio.gather(*map(write, values, infos))
        return []  # Nothing is left to finish in the background.


def _is_news(record: logging.LogRecord) -> bool:
    """Orbax warns on every save of what it was not asked for: merging files, and JAX's arrays."""
    message = record.getMessage()
    return not any(x in message for x in ("Skipping merge of OCDBT", "No jax.Array in"))


def checkpointer_of(path: Path) -> Any:
    """A checkpointer that reads both of Orbax's layouts: OCDBT's dozen files, and two an array."""
    logging.getLogger("absl").addFilter(_is_news)
    me = jax.process_index()  # Orbax is not to wait for the other processes.
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
    handler = ocp.PyTreeCheckpointHandler(
        # With OCDBT, a "[" anywhere in the path silently gives a checkpoint that cannot be read.
        use_ocdbt=glob.escape(os.fspath(path)) == os.fspath(path),
        multiprocessing_options=alone,
        type_handler_registry=ocp.type_handlers.create_type_handler_registry(
            (np.ndarray, _FromAnyProcess())
        ),
    )
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
