# SPDX-License-Identifier: BSD-3-Clause

rigs = static_library('verbs_rigs', 'rdmacm_rig.c', 'verbs_rig.c',
	dependencies: [compat_dep, cmocka_dep],
)
device = ['--ip=192.0.2.1/24', '--ip=2001:db8::1/64', '--sleep-after=0']
more_options = {
	'rdmacm_like_linux': ['--vlan=0', '--ip=203.0.113.1/24', '--vlan=7'],
	'verbs_reasons': ['--verbose'],
}
foreach name : ['verbs_calls', 'rdmacm_calls', 'verbs_pages', 'verbs_fork', 'verbs_first_call',
		'verbs_full_queues', 'verbs_channels', 'verbs_like_linux', 'rdmacm_like_linux',
		'verbs_reasons']
	test(name, ferrule_run,
		args: [
			device,
			more_options.get(name, []),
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
test('verbs_engines', ferrule_run,
	args: [
		device,
		'--engines=3',
		executable('test_verbs_engines', 'test_verbs_engines.c', link_with: rigs,
			dependencies: [compat_dep, cmocka_dep]),
	],
	suite: ['e2e', 'threads'],
)
srq_order = executable('test_verbs_srq_order', 'test_verbs_srq_order.c',
	link_with: [rigs, shared_library('spdk_rdma_stand_in', 'srq_creator.c', dependencies: compat_dep)],
	dependencies: [compat_dep, cmocka_dep],
)
test('verbs_srq_order', ferrule_run, args: [device, srq_order], suite: 'e2e')
test('verbs_srq_any_order', ferrule_run, args: [device, '--srq-any-order', srq_order, 'asked'],
	suite: 'e2e')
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

# Linked against the system's verbs, as a vendor's program is.
reactor_sources = files('reactor_app.c', 'reactor_memory.c')
system_verbs = [dependency('libibverbs'), dependency('librdmacm'), threads_dep]
static_eal = [dpdk_dep.partial_dependency(compile_args: true, includes: true), numa_dep, bsd_dep]
foreach name : ['eal', 'telemetry', 'kvargs', 'log']
	static_eal += cc.find_library('rte_' + name, static: true, required: name != 'log')
endforeach
test('reactors', python,
	args: [pytest_args, files('test_reactors.py')],
	depends: [
		ferrule_run,
		ferrule_stat,
		executable('reactor_app', reactor_sources, dependencies: [system_verbs, dpdk_dep]),
		executable('reactor_app_static', reactor_sources, c_args: '-DSTATIC_DPDK',
			dependencies: [system_verbs, static_eal]),
		executable('reactor_app_exporting', reactor_sources, c_args: '-DSTATIC_DPDK',
			dependencies: [system_verbs, static_eal], export_dynamic: true),
	],
	is_parallel: false,
	suite: ['e2e', 'threads'],
)

perf_wrong_tag = executable('perf_wrong_tag', 'perf_wrong_tag.c',
	objects: ferrule_perf.extract_all_objects(recursive: false),
	dependencies: perf_deps,
	link_args: '-Wl,--wrap=fer_post_send',
)
test('perf', python,
	args: [pytest_args, files('test_perf.py')],
	depends: [ferrule_perf, perf_wrong_tag, hello_example, ip_ids_bench, control_bench],
	suite: 'e2e',
	is_parallel: false,
	timeout: 120,
)

spinning_client = executable('spinning_client', 'spinning_client.c', link_with: rigs,
	dependencies: [compat_dep, cmocka_dep])
foreach name : ['local_network', 'lost_peers', 'middleware']
	test(name, find_program('unshare'),
		args: ['--map-root-user', '--net', python.full_path(), pytest_args,
			files('test_' + name + '.py')],
		env: {'PYTHONPATH': meson.project_source_root() / 'test/lab'},
		depends: [ferrule_run, ferrule_perf, ferrule_stat, spinning_client],
		is_parallel: name == 'lost_peers',
		suite: 'e2e',
	)
endforeach
