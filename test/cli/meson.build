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
