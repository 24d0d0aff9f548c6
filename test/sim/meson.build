# SPDX-License-Identifier: BSD-3-Clause

foreach name : [
	'agreement',
	'back_off',
	'bad_packets',
	'cm',
	'cm_crowds',
	'cm_faults',
	'copying_link',
	'cm_linux',
	'cm_options',
	'cm_strays',
	'control',
	'exhaustion',
	'keep_alive',
	'kernel_path',
	'lifetimes',
	'limits',
	'loss_patterns',
	'net',
	'overload',
	'read_order',
	'recovery',
	'regressions',
	'selective',
	'selective_bulk',
	'selective_hostile',
	'simulator',
	'steering',
]
	test(name.replace('_', '-'), executable('test_' + name, 'test_@0@.c'.format(name),
		dependencies: rig_dep,
	), suite: 'sim')
endforeach

test('signature', executable('test_signature',
	'signature/ends.c',
	'signature/model.c',
	'signature/property.c',
	'signature/rules.c',
	dependencies: rig_dep,
), suite: 'sim')

test('goodput', executable('test_goodput',
	'goodput/main.c',
	'goodput/storage.c',
	'goodput/streams.c',
	'goodput/trial.c',
	dependencies: rig_dep,
), suite: 'sim', timeout: 300)

test('chaos', executable('test_chaos',
	'chaos/check.c',
	'chaos/connections.c',
	'chaos/crowd.c',
	'chaos/main.c',
	'chaos/memory.c',
	'chaos/post.c',
	'chaos/recovery.c',
	'chaos/run.c',
	'chaos/wire.c',
	dependencies: rig_dep,
), suite: 'sim')

nvmeof_bench = static_library('nvmeof_bench', 'nvmeof/bench.c', 'nvmeof/kernel.c', nvmeof_sources,
	include_directories: '../../examples',
	dependencies: [rig_dep.partial_dependency(compile_args: true, includes: true), bsd_dep,
		uring_dep],
)

foreach name, wraps : {
	'nvmeof': '',
	'closing': ',--wrap=pthread_mutex_lock',
	'durability': '',
	'isolation': '',
	'order_threads': '',
	'ordering': '',
	'protection': '',
	'truncation': '',
}
	test(name.replace('_', '-'), executable('test_' + name, 'nvmeof/test_' + name + '.c',
		include_directories: '../../examples',
		link_whole: nvmeof_bench,
		link_args: '-Wl,--wrap=io_uring_submit' + wraps,
		dependencies: [rig_dep, bsd_dep, uring_dep],
	), suite: name.endswith('threads') ? ['sim', 'threads', 'nvmeof'] : ['sim', 'nvmeof'])
endforeach

test('nvmeof-options', python,
	args: [pytest_args, files('nvmeof/test_options.py')],
	depends: nvmeof_target,
	suite: ['sim', 'nvmeof'],
)
