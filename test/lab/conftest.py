# SPDX-License-Identifier: BSD-3-Clause
"""The fixtures are a plugin, so that test/spdk can load them too."""
pytest_plugins = ["lab_fixtures"]
