"""Runs the command in its arguments, then prints its status, seconds and peak MiB as a last line of JSON.

A child's peak memory starts from its parent's, so commands are started from this small process.
"""

import json
import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    began = time.perf_counter()
    status = subprocess.call(sys.argv[1:])
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print("\n" + json.dumps([status, seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)]))
