{{- with .Values.webhookNetworkPolicy }}
{{- if .enabled }}
{{- $policy := $.Files.Get "components/webhook-network-policy/network-policy.yaml" | fromYaml }}
{{- $_ := set $policy.metadata "namespace" $.Release.Namespace }}
{{- $webhooks := first $policy.spec.ingress }}
{{- range .apiServerCIDRs }}
{{- $_ := set $webhooks "from" (append $webhooks.from (dict "ipBlock" (dict "cidr" .))) }}
{{- end }}
{{ toYaml $policy }}
{{- end }}
{{- end }}
