"""The command line. Commands import the library in their body, so that --help is quick."""
