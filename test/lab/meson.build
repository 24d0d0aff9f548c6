# SPDX-License-Identifier: BSD-3-Clause

executable('ferrule-peer', 'peer/main.c', 'peer/ferrule.c',
	dependencies: [ferrule_dep, support_dep],
)
executable('verbs-peer', 'peer/main.c', 'peer/verbs.c',
	dependencies: [dependency('libibverbs'), dependency('librdmacm')],
)
