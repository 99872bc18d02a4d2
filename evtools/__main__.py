from evtools.cli.main import run

run()
