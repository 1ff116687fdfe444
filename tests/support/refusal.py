"""No kernel at hand refuses just one of mitrace's programs, so the loader is made to."""


def refusing(probe):
    """A program for `python -c` that is the `mitrace` command, but cannot load this probe."""
    return f"""
import errno, sys
from mitrace import _native
from mitrace.cli.main import main
load = _native.Object
def refuse(name, **options):
    if name == {probe!r}:
        raise OSError(errno.EINVAL, "Invalid argument")
    return load(name, **options)
_native.Object = refuse
sys.exit(main(sys.argv[1:]))
"""
