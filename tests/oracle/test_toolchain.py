import os
import shutil
from pathlib import Path

import pytest

from oracle import toolchain
from oracle.cute import ask_cute
from oracle.errors import CompileError, OracleError
from oracle.model import Case, Plain

SAYS_HELLO = '#include <cstdio>\nint main() { std::puts("hello"); }'


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("CUTE_ORACLE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def no_variables(monkeypatch):
    monkeypatch.delenv("CUTLASS_INCLUDE_DIR", raising=False)
    monkeypatch.delenv("CUTLASS_PATH", raising=False)


def make_headers(root, text=""):
    (root / "cute").mkdir(parents=True)
    (root / "cute/layout.hpp").write_text(text)
    (root / "cute/swizzle_layout.hpp").write_text("")
    return root


def test_headers_come_from_the_first_source_that_is_set(monkeypatch, tmp_path, no_variables):
    assert "cutlass_library" in toolchain.find_headers().parts
    assert toolchain.cutlass_version() == "4.2.0"
    checkout = make_headers(tmp_path / "checkout/include")
    monkeypatch.setenv("CUTLASS_PATH", str(checkout.parent))
    assert toolchain.find_headers() == checkout
    direct = make_headers(tmp_path / "direct")
    monkeypatch.setenv("CUTLASS_INCLUDE_DIR", f" {direct}\r\n")
    assert toolchain.find_headers() == direct


@pytest.mark.parametrize("variable", ["CUTLASS_INCLUDE_DIR", "CUTLASS_PATH"])
def test_a_variable_that_points_at_no_headers_fails(monkeypatch, tmp_path, no_variables, variable):
    monkeypatch.setenv(variable, str(tmp_path))
    with pytest.raises(OracleError, match=f"{variable} is set, but .* has no cute/layout.hpp"):
        toolchain.run_program(SAYS_HELLO)


def test_broken_headers_are_an_error_and_not_a_refusal(monkeypatch, tmp_path):
    monkeypatch.setenv("CUTLASS_INCLUDE_DIR", str(make_headers(tmp_path, "#error damaged\n")))
    with pytest.raises(CompileError, match="damaged"):
        ask_cute([Case("coalesce", (Plain(4, 1),))])
    assert not (tmp_path / "cache").exists()


def test_the_wheels_serve_when_the_toolkit_is_hidden(monkeypatch, tmp_path):
    for tool in ("gcc", "g++", "as", "ld"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert toolchain.find_nvcc().parts[-4:] == ("nvidia", "cu13", "bin", "nvcc")
    source = """
        #include <cute/layout.hpp>
        __global__ void kernel() {}
        int main() { cute::print(cute::coalesce(cute::Layout<cute::Shape<cute::_4, cute::_8>>{})); }
    """
    assert toolchain.run_program(source, cuda=True) == "_32:_1"


def test_no_nvcc_at_all_is_an_error(monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    monkeypatch.setattr(toolchain, "_wheel_file", lambda distribution, ending: None)
    with pytest.raises(OracleError, match="no nvcc"):
        toolchain.nvcc_command()


def test_a_program_is_compiled_once_for_each_text_of_the_headers(monkeypatch, tmp_path):
    source = "#include <cstdio>\n#include <cute/layout.hpp>\nint main() { std::puts(WORD); }"
    for word in ("old", "new"):
        headers = make_headers(tmp_path / word, f'#define WORD "{word}"')
        monkeypatch.setenv("CUTLASS_INCLUDE_DIR", str(headers))
        assert toolchain.run_program(source) == f"{word}\n"
    monkeypatch.delattr(toolchain, "compile_and_run")
    assert toolchain.run_program(source) == "new\n"


def test_failures_name_their_cause():
    with pytest.raises(
        CompileError, match=r"^nvcc failed: main.cpp:1:\d+: error: .*undeclared_name"
    ):
        toolchain.run_program("int main() { return undeclared_name; }")
    with pytest.raises(OracleError, match="exited with status 3"):
        toolchain.run_program("int main() { return 3; }")


def test_a_cache_that_cannot_be_written_is_an_error(monkeypatch):
    monkeypatch.setenv("CUTE_ORACLE_CACHE", str(Path(os.devnull, "cache")))
    with pytest.raises(OracleError, match="set CUTE_ORACLE_CACHE"):
        toolchain.run_program(SAYS_HELLO)
