from getm_scale.cli import run

run()
