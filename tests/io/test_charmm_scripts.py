"""The control flow of CHARMM's stream files decides which parameters are read, and is never guessed."""

import pytest

import nbocl
from nbocl.io.charmm.parameter_files import read_parameters

# The lines with which the official stream files begin. They depend on CHARMM's own state, but choose nothing.
PREAMBLE = """\
set nat ?NATC
set app
if "@NAT" ne "?NATC" if @nat ne 0 set app append
if ?NUMNODE gt 1 then
  set para node 0
  prnlev 3 @para
endif
"""


def depths(folder, script):
    """Return the depths of the NBFIX entries that a script reads. Its line "FIX 2" is one of depth 2."""
    lines = [
        line.replace("FIX ", "read para card flex @app\n* title\n*\nNBFIX\nCA CC -")
        + " 5.0\nend" * ("FIX" in line)
        for line in script.split(";")
    ]
    (folder / "own.str").write_text(PREAMBLE + "\n".join(lines))
    return [-entry.values[0] for _, entry in read_parameters([folder / "own.str"]).fixes]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("set model 1;if model eq 1 then;FIX 1;return;endif;FIX 2", [1]),
        ("set model 2;if model eq 1 then;FIX 1;return;endif;FIX 2", [2]),
        ("SET m = old;IF @M .EQ. OLD THEN;FIX 1;ELSE;FIX 2;ENDIF;FIX 3", [1, 3]),
        ("set m 2;if @{m}.lt.1.5 then;if m eq 2 then;FIX 1;else;FIX 2;endif;else;FIX 3;endif", [3]),
        ("if @?m eq 0 set m 4;if @?m eq 0 set m 5;FIX @m", [4]),
        ("set m 1;if m ne 1 FIX 1;if m ae 1.00001 then FIX 2", [2]),
        ("set m 1;if m ge 1 if m le 0 return;FIX 1;if m eq 1 return;FIX 2", [1]),
        ("goto last;FIX 1;label last;FIX 2", [2]),
        ("set n 1;label loop;FIX @n;incr n by 2;if n le 5 goto loop", [1, 3, 5]),
        ("if 1 eq 2 then;if ?natc eq 0 stream absent.str;scalar charge set 0;endif;FIX 1", [1]),
        ("if @?app eq 1 FIX 1;stop;FIX 2", [1]),
    ],
)
def test_only_the_lines_in_effect_are_read(tmp_path, script, expected):
    assert depths(tmp_path, script) == expected


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("if model eq 1 then;FIX 1;endif", "cannot evaluate CHARMM's IF in 'if model eq 1 then'"),
        ("if ?natc gt 0 return;FIX 1", "on which this RETURN depends"),
        ("if ?natc gt 0 if 1 eq 1 then;FIX 1;endif", "on which this READ depends"),
        ("if @app eq append goto end;FIX 1;label end", "on which this GOTO depends"),
        ("if @?para eq 1 FIX 1", "cannot evaluate"),
        ("set m 1;calc m = @m + 1;if m eq 1 FIX 1", "cannot evaluate"),
        ("set m 1.0;if m eq 1 FIX 1", "cannot evaluate"),
        ("if 1 eq 2 then;FIX 1", "has no ENDIF"),
        ("if 1 is 2 then;endif", "cannot read this IF"),
        ("goto nowhere", "has no LABEL"),
        ("read para card;NBFIX;if 1 eq 2 then", "within a block of data"),
    ],
)
def test_a_script_whose_course_is_not_certain_is_refused(tmp_path, script, words):
    with pytest.raises(nbocl.Error, match=words):
        depths(tmp_path, script.replace("NBFIX", "nbfix"))


def test_a_streamed_file_sees_the_variables_and_returns_to_its_caller(tmp_path):
    (tmp_path / "inner.str").write_text("if model eq 2 then\nset depth 7\nreturn\nendif\nset depth 8\n")
    assert depths(tmp_path, "set model 2;stream inner.str;FIX @depth") == [7]
