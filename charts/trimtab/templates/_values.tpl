{{- /* Changes the base's Deployment in place. */}}
{{- define "trimtab.applyValues" }}
{{- $root := first . }}
{{- $values := $root.Values }}
{{- $deployment := (last .).spec }}
{{- $pod := $deployment.template.spec }}
{{- $operator := first $pod.containers }}

{{- $_ := set $deployment "replicas" $values.replicas }}
{{- $_ := set $operator "image" (printf "%s:%s" $values.image.repository (default $root.Chart.AppVersion $values.image.tag)) }}
{{- $_ := set $operator "resources" $values.resources }}
{{- $_ := set $operator "volumeMounts" (concat $operator.volumeMounts $values.volumeMounts) }}
{{- $_ := set $pod "volumes" (concat $pod.volumes $values.volumes) }}
{{- $_ := mergeOverwrite $pod.nodeSelector $values.nodeSelector }}
{{- with $values.tolerations }}{{ $_ := set $pod "tolerations" . }}{{ end }}
{{- with $values.imagePullSecrets }}{{ $_ := set $pod "imagePullSecrets" . }}{{ end }}
{{- with $values.podAnnotations }}{{ $_ := mergeOverwrite $deployment.template.metadata (dict "annotations" .) }}{{ end }}

{{- with ($values.webhookClientCA).configMap }}
{{- $patch := ($root.Files.Get "components/webhook-client-certificate/deployment.yaml" | fromYaml).spec.template.spec }}
{{- $_ := set (first $patch.volumes).configMap "name" . }}
{{- $_ := set $pod "volumes" (concat $patch.volumes $pod.volumes) }}
{{- range $list := list "env" "volumeMounts" }}
{{- $_ := set $operator $list (concat (get (first $patch.containers) $list) (get $operator $list)) }}
{{- end }}
{{- end }}

{{- range $flag, $value := $values.settings }}
{{- $text := kindIs "slice" $value | ternary (join "," $value) (kindIs "string" $value | ternary $value (toJson $value)) }}
{{- $variable := dict "name" (printf "TRIMTAB_%s" ($flag | replace "-" "_" | upper)) "value" ($text | replace "$(" "$$(") }}
{{- $_ := set $operator "env" (append $operator.env $variable) }}
{{- end }}
{{- end }}
