# SPDX-License-Identifier: BSD-3-Clause

# A network namespace of their own lets the tests make veths.
foreach name : ['scripts', 'commands', 'terminal', 'diagnostics', 'ports']
	test('cli_' + name, find_program('unshare'),
		args: ['--map-root-user', '--net', python.full_path(), pytest_args,
			files('test_' + name + '.py')],
		depends: ferrule_cli,
		is_parallel: name == 'scripts' or name == 'terminal',
		suite: 'cli',
	)
endforeach

test('stat', find_program('unshare'),
	args: ['--map-root-user', '--net', python.full_path(), pytest_args, files('test_stat.py')],
	depends: [ferrule_cli, ferrule_stat],
	suite: 'cli',
)
# That user namespace has no second user.
test('stat_users', python,
	args: [pytest_args, files('test_stat_users.py')],
	depends: [ferrule_cli, ferrule_stat],
	suite: 'cli',
)
