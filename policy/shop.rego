# Every plan must pass these. `input` has the stack, its changes in a form that all tools share, and the tool's own plan.
package shop

import rego.v1

deny contains msg if {
	some resource in input.plan.resource_changes
	resource.type == "aws_cloudwatch_log_group"
	resource.change.after.retention_in_days == 0
	msg := sprintf("%s would keep its logs for ever", [resource.address])
}

deny contains msg if {
	some resource in input.plan.resource_changes
	resource.type == "aws_s3_bucket_public_access_block"
	some setting, false in resource.change.after
	setting != "skip_destroy"
	msg := sprintf("%s must keep %s on", [resource.address, setting])
}

# A tag that moves would let prod run what dev never ran.
deny contains msg if {
	some object in input.plan.objects
	some container in object.spec.template.spec.containers
	not regex.match(`:v?\d+\.\d+\.\d+[\w.-]*$|@sha256:`, container.image)
	msg := sprintf("the image %s needs an exact version or a digest", [container.image])
}

warn contains msg if {
	input.stack.environment == "prod"
	some change in input.changes
	change.action == "replace"
	msg := sprintf("%s will be replaced in prod", [change.address])
}
