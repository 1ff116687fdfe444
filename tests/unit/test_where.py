"""Which frames of a stack "Where" shows."""

import pytest
from mitrace.model.stacks import CUT_SHORT, Frame, hot_paths, innermost, marker, own_frame

from tests.replays.replay import CAPTURES
from tests.support.cli import mitrace


def native(*names):
    return tuple(map(Frame, names))


CHECKOUT = Frame("checkout", "php", "/srv/index.php", 4)
TOTAL = Frame("Cart::total", "php", "/srv/cart.php", 88)
EXECUTE = Frame("PDOStatement::execute", "php")
ORM = Frame("Orm::load", "php", "/srv/vendor/orm.php", 7)


@pytest.mark.parametrize(
    ("stack", "path"),
    [
        (native("main", "grow", "malloc", "_int_malloc", "sysmalloc"), "grow ← main"),
        (native("main", "fill", "__memset_avx2_unaligned_erms"), "fill ← main"),
        (native("main", "fill", "libc.so.6+0x1a40"), "fill ← main"),
        (native("main", "free_list"), "free_list ← main"),
        ((CUT_SHORT, Frame("malloc")), "malloc ← [truncated]"),
        ((*native("main", "run"), marker("jit")), "[jit] ← run ← main"),
        (
            (Frame("main"), CHECKOUT, TOTAL, Frame("_emalloc")),
            "Cart::total (cart.php:88) ← checkout",
        ),
        (
            (Frame("main"), CHECKOUT, TOTAL, EXECUTE, Frame("poll"), Frame("do_poll", "kernel")),
            "PDOStatement::execute ← Cart::total (cart.php:88) ← checkout",
        ),
        (
            (CHECKOUT, TOTAL, ORM, EXECUTE),
            "PDOStatement::execute ← … ← Cart::total (cart.php:88) ← checkout",
        ),
        ((Frame("main"), ORM, EXECUTE), "PDOStatement::execute ← Orm::load (orm.php:7)"),
    ],
)
def test_the_path_is_built_around_the_programs_own_function(stack, path):
    assert innermost(stack) == path


def test_the_own_frame_is_no_builtin_library_or_cause():
    assert own_frame((CHECKOUT, TOTAL, ORM, EXECUTE, marker("network"))) is TOTAL
    assert own_frame((CUT_SHORT, marker("network"))) is None


def test_the_lines_of_one_function_are_one_path_which_shows_the_heaviest():
    other_line, cause = Frame("Cart::total", "php", "/srv/cart.php", 90), marker("running")
    stacks = {(TOTAL, cause): 2, (other_line, cause): 4, (CHECKOUT, cause): 2}
    assert hot_paths(stacks) == [
        ("Cart::total (cart.php:90)", 0.75),
        ("checkout (index.php:4)", 0.25),
    ]


def test_pantheons_stall_is_put_down_to_its_php_function():
    sick, healthy = (CAPTURES / f"php_{it}_thp.mitrace" for it in ("with", "without"))
    assert "fgets ← Cache::get (cache.php:12)" in mitrace("report", sick).stdout
    summary = " ".join(mitrace("compare", healthy, sick).stdout.split())
    assert "of the growth is compacting memory for transparent huge pages: " in summary
    assert "Most of that is in Cache::get (cache.php:12)." in summary
