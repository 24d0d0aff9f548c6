# SPDX-License-Identifier: BSD-3-Clause

rigs = static_library('verbs_rigs', 'rdmacm_rig.c', 'verbs_rig.c',
	dependencies: [compat_dep, cmocka_dep],
)
device = ['--ip=192.0.2.1/24', '--ip=2001:db8::1/64', '--sleep-after=0']
foreach name : ['verbs_calls', 'rdmacm_calls', 'verbs_pages', 'verbs_fork', 'verbs_first_call',
		'verbs_full_queues', 'verbs_channels']
	test(name, ferrule_run,
		args: [
			device,
			executable('test_' + name, 'test_' + name + '.c', link_with: rigs,
				dependencies: [compat_dep, cmocka_dep]),
		],
		# Each start of the EAL takes seconds under ThreadSanitizer.
		suite: name == 'verbs_first_call' ? 'e2e' : ['e2e', 'threads'],
	)
endforeach
# The memif socket's name is abstract, and so belongs to the network namespace.
test('verbs_devices', find_program('unshare'),
	args: [
		'--map-root-user', '--net', ferrule_run,
		'--no-huge', '-m', '256', '--no-shconf', '--no-telemetry',
		'--vdev=net_memif0,role=server', '--vdev=net_memif1,role=client',
		'--vdev=net_ring0', '--vdev=net_ring1', '--',
		device, '--port=net_memif0',
		'--port=net_memif1', '--ip=192.0.2.2/24', '--ip=2001:db8::2/64', '--ip=198.51.100.1/24',
		'--port=net_ring0', '--ip=198.51.100.129/25', '--ip=203.0.113.1/24',
		'--port=net_ring1', '--ip=203.0.113.2/24', '--gateway=203.0.113.254',
		executable('test_verbs_devices', 'test_verbs_devices.c', link_with: rigs,
			dependencies: [compat_dep, cmocka_dep]),
	],
	suite: ['e2e', 'threads'],
)
benchmark('verbs_scale', ferrule_run,
	args: [
		device,
		executable('bench_verbs_scale', 'bench_verbs_scale.c', link_with: rigs,
			dependencies: [compat_dep, cmocka_dep]),
	],
)
test('eal_options',
	executable('test_eal_options', 'test_eal_options.c', '../../lib/compat/guest/options.c',
		dependencies: [compat_dep, cmocka_dep]),
	suite: 'e2e',
)
test('ferrule_run', find_program('unshare'),
	args: ['--map-root-user', '--net', python.full_path(), pytest_args, files('test_ferrule_run.py')],
	env: {'PYTHONPATH': meson.project_source_root() / 'test/lab'},
	depends: [ferrule_run, ferrule_stat],
	is_parallel: false,
	suite: 'e2e',
)

test('perf', python,
	args: [pytest_args, files('test_perf.py')],
	depends: [ferrule_perf, hello_example, ip_ids_bench, control_bench],
	suite: 'e2e',
	is_parallel: false,
	timeout: 120,
)
