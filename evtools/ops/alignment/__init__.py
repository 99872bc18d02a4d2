"""Estimating how two cameras that see one scene differ in view and clock."""
