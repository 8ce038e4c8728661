import os
import subprocess

import pytest

from tests.support import ROWLIFT


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("rowlift exp", "explain"),
        ("rowlift run p.yaml --max", "--max-rejects"),
        ("rowlift run p.yaml --to par", "parquet"),
        ("rowlift run p.yaml --on r", "ray"),
        ("rowlift transform a.csv --mode p", "per-record"),
        ("rowlift describe inject-", "inject-metadata inject-path"),
        ("rowlift run p.yaml -i sto", "files"),
        ("rowlift check p", "files"),
    ],
)
def test_bash_completes(folder, words, offered):
    script = f"""
        eval "$(rowlift completion bash)"
        compopt() {{ echo -n files; }}
        COMP_WORDS=({words}); COMP_CWORD={len(words.split()) - 1}
        _rowlift_completion rowlift
        echo "${{COMPREPLY[*]}}"
    """
    path = {"PATH": os.path.dirname(ROWLIFT) + os.pathsep + os.environ["PATH"]}
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=folder.path,
        env=os.environ | path,
        capture_output=True,
        text=True,
    )
    assert done.stdout.strip() == offered, done.stderr
