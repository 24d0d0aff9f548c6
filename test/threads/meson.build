# SPDX-License-Identifier: BSD-3-Clause

foreach name : ['engines', 'revocation']
	test(name,
		executable('test_' + name, 'test_' + name + '.c', 'cable.c', 'crew.c',
			dependencies: [ferrule_internal_dep, app_common_dep, cmocka_dep]),
		suite: 'threads',
		is_parallel: false,
	)
endforeach
