# SPDX-License-Identifier: BSD-3-Clause

foreach name : ['command_line', 'host']
	test('app_' + name,
		executable('test_' + name, 'test_' + name + '.c',
			dependencies: [support_dep, cmocka_dep]),
		suite: 'app',
	)
endforeach

start_up = executable('start_up', 'start_up.c', dependencies: [support_dep, ferrule_dep])
test('app_start_up', python,
	args: [pytest_args, files('test_start_up.py')],
	depends: start_up,
	suite: 'app',
)
