# SPDX-License-Identifier: BSD-3-Clause

key_examples = []
foreach name : ['no_registration', 'one_shot_key', 'protected_read', 'skip_header', 'tenants']
	key_examples += executable(name, name + '.c', dependencies: ferrule_dep)
endforeach
