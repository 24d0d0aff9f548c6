# SPDX-License-Identifier: BSD-3-Clause

foreach name : ['command_line', 'host']
	test('app_' + name,
		executable('test_' + name, 'test_' + name + '.c',
			dependencies: [app_common_dep, cmocka_dep]),
		suite: 'app',
	)
endforeach
