# SPDX-License-Identifier: BSD-3-Clause

rping_example = executable('rping', 'main.c',
	dependencies: [ferrule_dep, support_dep],
)
