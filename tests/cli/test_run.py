from layerkit.cli import main
from tests.dropin.processes import python

SCRIPT = """
import multiprocessing, sys
import keras, neighbour

def name(_):
    return keras.__name__

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(sys.argv, keras.__name__, pool.map(name, [0]))
    sys.exit(3)
"""


def test_a_script_runs_as_python_would_run_it(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/neighbour.py").touch()
    (tmp_path / "folder/train.py").write_text(SCRIPT)
    line = ["folder/train.py", "--help", "--", "-n", "a b"]
    result = python("-m", "layerkit", "run", *line, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (3, f"{line} layerkit ['layerkit']\n"), result.stderr


def test_an_error_in_the_script_shows_its_traceback(tmp_path):
    (tmp_path / "train.py").write_text("import keras\nkeras.layers.Dense(-1)\n")
    result = python("-m", "layerkit", "run", "train.py", cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith(f'Traceback (most recent call last):\n  File "{tmp_path / "train.py"}", line 2')
    assert "ValueError" in result.stderr


def test_a_missing_script_is_one_line(tmp_path, capsys):
    assert main(["run", str(tmp_path / "absent.py")]) == 1
    error = capsys.readouterr().err
    assert "absent.py" in error and error.count("\n") == 1


def test_a_script_finds_the_files_beside_it(tmp_path):
    (tmp_path / "data.txt").write_text("found")
    (tmp_path / "train.py").write_text("import os; print(open(os.path.dirname(__file__) + '/data.txt').read())")
    assert python("-m", "layerkit", "run", "train.py", cwd=tmp_path).stdout.strip() == "found"
