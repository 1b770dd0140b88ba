"""Makes Python cheaper to start in the lab. Python runs this file by itself when its folder is on PYTHONPATH."""

import gc
import marshal
import os
import sys
import zipimport
import zlib

# Loading Ansible or moto makes many objects and little garbage.
gc.set_threshold(200_000)

compile_source = zipimport._compile_source


def compile_once(pathname, source):
    """Ansible ships each module as a zip of source files, which Python would compile anew for every task."""
    key = f"{os.path.basename(pathname)}-{len(source)}-{zlib.crc32(source)}.{sys.implementation.cache_tag}"
    cached = os.path.join(os.environ["LAB_PYTHON_CACHE"], key)
    try:
        with open(cached, "rb") as file:
            code = marshal.loads(file.read())
    except FileNotFoundError:
        code = compile_source(pathname, source)
        with open(f"{cached}.{os.getpid()}", "wb") as file:
            marshal.dump(code, file)
        os.replace(file.name, cached)
    # A module's __file__ comes from its code, and each task's zip has a new path.
    return code.replace(co_filename=pathname)


zipimport._compile_source = compile_once
