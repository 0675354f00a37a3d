import functools
import re

import pytest

from layerkit.backend.native import routine
from tests.support import ROOT

LENGTHS = {"MAP_ARRAYS": 26, "COPY_AXES": 6}


@functools.cache
def c_structs():
    """Each kernel's struct, and each struct's fields as (type, name)."""
    source = "".join(path.read_text() for path in (ROOT / "layerkit/backend/native/csrc").glob("*.h"))
    source = re.sub(r"/\*.*?\*/", "", source, flags=re.S)
    structs = {}
    for body, name in re.findall(r"typedef struct \{([^}]*)\} (\w+);", source):
        lines = [re.fullmatch(r"\s*(?:const )?(\w+) (.*)", line, re.S) for line in body.split(";")[:-1]]
        structs[name] = [(line[1], field.strip()) for line in lines if line for field in line[2].split(",")]
    return dict(re.findall(r"KERNEL\((\w+)\) \{.*?const (\w+) \*?job\b", source, re.S)), structs


def c_fields(struct):
    structs = c_structs()[1]
    for kind, name in structs[struct]:
        kind, name = ("buffer", name[1:]) if name.startswith("*") else (kind, name)
        if array := re.fullmatch(r"(\w+)s\[(\w+)\]", name):
            yield from ((kind, f"{array[1]}_{index}") for index in range(LENGTHS[array[2]]))
        else:
            yield from c_fields(kind) if kind in structs else [(kind, name)]


@pytest.fixture(autouse=True, scope="module")
def jobs_match_their_structs():
    """Fields reach C by position, so every job made in these tests has its names and types held against the source."""
    encode = routine._encode

    def checked(job, *args):
        kinds = {routine.Span: "buffer", type(None): "buffer", float: "double"}
        fields = [(kinds.get(type(value), "int64_t"), name) for name, value in job.fields.items()]
        assert fields == list(c_fields(c_structs()[0][job.kernel]))
        return encode(job, *args)

    routine.forget_routines()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(routine, "_encode", checked)
        yield
