import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLES = 20 * int(os.environ.get("TVSEG_FUZZ_ROUNDS", 1))
# Not positive_data_acceptance: a schema cannot say that `k` goes only with method=gbs.
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance,unsupported_method"
)


def test_server_conforms_to_openapi_document(server, tmp_path):
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    command += ["--checks", CHECKS, "--phases", "fuzzing", "--seed", "0"]
    command += ["--max-examples", str(EXAMPLES), "--suppress-health-check", "all"]
    env = {"SCHEMATHESIS_HOOKS": "tests.api.schemathesis_hooks", "PYTHONPATH": str(ROOT)}
    log_offset = len(server.log.read_text())
    run = subprocess.run(
        command, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
    served = re.findall(
        r'"POST", "path": "(\S+)", "status": 200', server.log.read_text()[log_offset:]
    )
    assert {"/segment", "/smooth", "/edges"} <= set(served)
