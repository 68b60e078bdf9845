"""Does units of work in a subprocess, and stops between two when asked by SIGUSR1."""

import signal
import subprocess

stopping = False


def ask_to_stop(_signal, _frame):
    global stopping
    stopping = True
    print("asked to stop")


signal.signal(signal.SIGUSR1, ask_to_stop)
while not stopping:
    unit = subprocess.run(["./listener.pl", "unit"])
    print("unit ended with", unit.returncode)
print("worker done")
